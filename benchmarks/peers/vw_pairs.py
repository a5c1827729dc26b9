"""DATA TEST FOLDER FLAG...: train Vowpal Wabbit, and write its scores to FOLDER/scores.txt."""

import sys

from vowpalwabbit import Workspace

data, test, folder, *flags = sys.argv[1:]
model, scores = f"{folder}/model.vw", f"{folder}/scores.txt"
learning = ["--loss_function", "logistic", *flags]
Workspace(arg_list=["--quiet", "-d", data, "-f", model, *learning]).finish()
Workspace(arg_list=["--quiet", "-d", test, "-i", model, "--testonly", "-p", scores]).finish()

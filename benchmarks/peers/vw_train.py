"""DATA TEST EPOCHS FOLDER: train Vowpal Wabbit through a new cache, and print the accuracy."""

import json
import sys

from vowpalwabbit import Workspace

data, test, epochs, folder = sys.argv[1:]
model = f"{folder}/model.vw"
cache = ["--cache_file", f"{folder}/cache.vw", "--kill_cache"]
learning = ["--loss_function", "logistic", "--passes", epochs, "--holdout_off"]
Workspace(arg_list=["--quiet", "-d", data, "-f", model, *cache, *learning]).finish()

# With --binary, the loss counts the wrong predictions.
tester = Workspace(arg_list=["--quiet", "-d", test, "-i", model, "--testonly", "--binary"])
rows = tester.get_weighted_examples()
print(json.dumps({"accuracy": (rows - tester.get_sum_loss()) / rows}))
tester.finish()

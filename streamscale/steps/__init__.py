"""What every transformer shares, whatever its statistic and its mapping are."""

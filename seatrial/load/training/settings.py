"""The `load` settings of the training test."""

from seatrial.checks import Setting

STEPS = Setting("training_steps", int, 100, "How many steps fabric.training takes in each run.")

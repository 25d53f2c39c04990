"""Train, quantise and calibrate the two nets. docs/development/training.md gives the commands."""

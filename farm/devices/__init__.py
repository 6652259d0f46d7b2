"""Where cases run. These modules import torch only once a device is opened."""

# A history to try the alerts on. Sweep it a few times with plugins/sound_kernels.py, then once with
# plugins/planted_faults.py, and ask: farm regressions --track planted
cases: cases/planted.csv
provider: planted
track: planted
workers: 1

Tuning=tune=None

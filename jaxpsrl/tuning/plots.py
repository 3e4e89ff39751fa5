plot_tuning=None

names = ['findings', 'fold', 'notices', 'time_use']
helpers = files('imagined.c')

names = ['codec', 'folding', 'records', 'scanner']
helpers = files('invent.c')

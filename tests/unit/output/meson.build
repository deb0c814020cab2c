names = ['console', 'lines']

names = ['spec']

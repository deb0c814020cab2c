names = ['session', 'store']

names = ['duration', 'loop', 'text']

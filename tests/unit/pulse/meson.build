names = ['evidence']

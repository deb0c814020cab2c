names = ['result']

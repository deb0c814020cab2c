names = ['process', 'send', 'tether']

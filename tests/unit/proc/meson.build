names = ['send', 'tether']

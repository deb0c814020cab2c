names = ['evidence', 'sections']

names = ['deadlines']

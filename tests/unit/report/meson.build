names = ['text']
helpers = files('../verdict/build.c')

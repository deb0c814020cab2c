names = ['hooks_folder', 'numa']
helpers = files('tree.c')

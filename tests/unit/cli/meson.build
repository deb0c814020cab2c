names = ['rendezvous', 'run_options']
helpers = files('parse.c')

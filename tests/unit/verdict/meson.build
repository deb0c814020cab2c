names = ['crashes', 'hangs', 'proof', 'snapshots']
helpers = files('build.c')

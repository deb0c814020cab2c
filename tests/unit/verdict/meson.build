names = ['causes', 'connections', 'crashes', 'devices', 'explanations', 'frameworks', 'hangs', 'proof', 'snapshots']
helpers = files('build.c')

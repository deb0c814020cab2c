names = ['deciding', 'pulses', 'simulation', 'succession', 'wire_report']
helpers = files('invariants.c', 'keeping.c', 'network.c', 'world.c')

names = ['growth', 'pace', 'straggler', 'tempo', 'vigil']

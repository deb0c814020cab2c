names = ['pace', 'straggler']

names = ['frame', 'handshake', 'host_list', 'scheduler', 'transport']

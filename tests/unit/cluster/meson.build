names = ['frame', 'handshake', 'host_list', 'scheduler', 'signpost', 'transport']

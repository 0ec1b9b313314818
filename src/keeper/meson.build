keeper_sources = files('client.c', 'control.c', 'filter.c', 'main.c', 'transport.c')

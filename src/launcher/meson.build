launcher_sources = files('cgroup.c', 'confine.c', 'jails.c', 'main.c', 'root.c', 'vmm_filter.c')

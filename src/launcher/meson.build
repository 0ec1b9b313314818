confine_sources = files('confine.c', 'root.c', 'tap.c')
launcher_sources = confine_sources + files('cgroup.c', 'jails.c', 'main.c', 'record.c', 'vmm_filter.c')

http = declare_dependency(dependencies: [crypto, libuv])

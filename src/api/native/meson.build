native_api = declare_dependency(dependencies: [http, store])

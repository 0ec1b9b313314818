# What reads clients' and guests' bytes, apart from the rest so that fuzzers can link it alone.
mcp_parsers = declare_dependency(
  link_with: static_library(
    'mcp-parsers',
    'content.c',
    'parameters.c',
    'profile.c',
    'rpc.c',
    dependencies: [api_parsers, core],
  ),
  dependencies: [api_parsers, core],
)

cell_program = import('fs').read('cell.py')
cell_program = cell_program.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
configure_file(output: 'cell_program.h', configuration: {'CELL_PROGRAM': f'"@cell_program@"'})

mcp_api = declare_dependency(
  link_with: static_library(
    'mcp-api',
    'file_tools.c',
    'mcp.c',
    'run_tools.c',
    'sandbox_tools.c',
    'task.c',
    dependencies: [api_common, mcp_parsers],
  ),
  dependencies: [api_common, mcp_parsers],
)

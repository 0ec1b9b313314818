recipe = declare_dependency(
  link_with: static_library(
    'recipe',
    'dockerfile.c',
    'expand.c',
    'glob.c',
    'ignore.c',
    'instruction.c',
    'path.c',
    'recipe.c',
    'variables.c',
    'word.c',
    dependencies: [base, jansson],
  ),
  dependencies: [base, jansson],
)

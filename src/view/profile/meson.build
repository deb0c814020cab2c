profile_style = custom_target(
  input: ['../html/page.css', 'page.css'],
  output: 'whole.css',
  command: ['cat', '@INPUT@'],
  capture: true,
)
profile_assets = custom_target(
  input: ['../html/embed.sh', 'page.html', profile_style, '../html/common.js', 'flame.js', 'page.js'],
  output: 'profile_assets.h',
  command: ['sh', '@INPUT@'],
  capture: true,
)

parts += static_library('profile_view', files('html.c', 'speedscope.c', 'text.c'), profile_assets, kwargs: part)

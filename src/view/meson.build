page_assets = custom_target(
  input: [
    'html/embed.sh',
    'html/page.html',
    'html/page.css',
    'html/common.js',
    'html/overview.js',
    'html/ranks.js',
    'html/stacks.js',
    'html/pace.js',
    'html/page.js',
  ],
  output: 'html_assets.h',
  command: ['sh', '@INPUT@'],
  capture: true,
)

parts += static_library(
  'view',
  files(
    'exposition.c',
    'html.c',
    'newest.c',
    'page.c',
    'raw_json.c',
    'report_text.c',
    'saved.c',
    'spending.c',
    'state_folder.c',
    'status_text.c',
    'text.c',
    'trail.c',
  ),
  page_assets,
  kwargs: part,
)

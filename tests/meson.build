gtest = dependency('gtest', main: true, include_type: 'system')
rapidcheck = dependency('rapidcheck', include_type: 'system')
test_headers = include_directories('.')
# Tests are large to compile and quick to run.
test_options = ['optimization=0']

subdir('bench')
subdir('sim')
subdir('fuzz')
subdir('unit')

foreach name : ['abi', 'digests']
  test(name, executable(
    'test_' + name,
    'test_' + name + '.c',
    include_directories: '../library',
    link_with: support,
    dependencies: test_deps,
  ), suite: 'library', timeout: 300)
endforeach

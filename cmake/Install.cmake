# The package that `find_package(pellucid)` finds.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/pellucid)
write_basic_package_version_file(pellucid-config-version.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS pellucid EXPORT pellucid-targets COMPONENT library)
install(DIRECTORY include/pellucid TYPE INCLUDE COMPONENT library)
install(EXPORT pellucid-targets NAMESPACE pellucid:: DESTINATION ${package_folder} COMPONENT library)
install(FILES cmake/pellucid-config.cmake ${PROJECT_BINARY_DIR}/pellucid-config-version.cmake
  DESTINATION ${package_folder} COMPONENT library)
if(TARGET pellucid_cli)
  install(TARGETS pellucid_cli COMPONENT command)
endif()

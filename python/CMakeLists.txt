# The extension module. In a plain build, <build>/python holds an importable package of links to the sources.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG REQUIRED)

file(GLOB binding_sources CONFIGURE_DEPENDS binding/*.cpp)
# Stack traces need the symbols.
nanobind_add_module(_core NOSTRIP NB_SUPPRESS_WARNINGS ${binding_sources})
pellucid_unite_folders(_core)
target_link_libraries(_core PRIVATE pellucid)
target_compile_definitions(_core PRIVATE PELLUCID_VERSION="${PROJECT_VERSION}")
target_link_options(_core PRIVATE -Wl,--exclude-libs=libpellucid.a)

if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION pellucid)
  install(TARGETS pellucid_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/pellucid)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB package_files CONFIGURE_DEPENDS pellucid/*.py pellucid/*.pyi pellucid/py.typed)
foreach(source IN LISTS package_files)
  get_filename_component(name ${source} NAME)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

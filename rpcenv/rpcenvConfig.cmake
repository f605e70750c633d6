# find_package(rpcenv) gives the target rpcenv::rpcenv and the function rpcenv_add_schema.
# The flags come from the pkg-config file beside this one, so both ways to build agree.
include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)

if(NOT TARGET rpcenv::rpcenv)
  set(_rpcenv_path "$ENV{PKG_CONFIG_PATH}")
  set(ENV{PKG_CONFIG_PATH} "${CMAKE_CURRENT_LIST_DIR}/../../pkgconfig:${_rpcenv_path}")
  pkg_check_modules(RPCENV REQUIRED QUIET IMPORTED_TARGET rpcenv)
  pkg_get_variable(_rpcenv_schemas rpcenv schemadir)
  set(ENV{PKG_CONFIG_PATH} "${_rpcenv_path}")

  add_library(rpcenv::rpcenv INTERFACE IMPORTED)
  set_target_properties(rpcenv::rpcenv PROPERTIES
    INTERFACE_LINK_LIBRARIES PkgConfig::RPCENV INTERFACE_COMPILE_FEATURES cxx_std_20 RPCENV_SCHEMAS "${_rpcenv_schemas}")
endif()

# rpcenv_add_schema(TARGET FILE...) compiles schemas into the target. Include each by its path from the current folder.
function(rpcenv_add_schema target)
  find_program(RPCENV_CAPNP capnp REQUIRED)
  find_program(RPCENV_CAPNPC_CXX capnpc-c++ REQUIRED)
  get_target_property(schemas rpcenv::rpcenv RPCENV_SCHEMAS)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.schemas")
  file(MAKE_DIRECTORY "${folder}")
  foreach(schema IN LISTS ARGN)
    get_filename_component(source "${schema}" ABSOLUTE)
    file(RELATIVE_PATH name "${CMAKE_CURRENT_SOURCE_DIR}" "${source}")
    add_custom_command(OUTPUT "${folder}/${name}.h" "${folder}/${name}.c++" DEPENDS ${ARGN} VERBATIM
      COMMAND "${RPCENV_CAPNP}" compile "--output=${RPCENV_CAPNPC_CXX}:${folder}" "--import-path=${schemas}"
        "--src-prefix=${CMAKE_CURRENT_SOURCE_DIR}" "${source}")
    target_sources(${target} PRIVATE "${folder}/${name}.c++")
  endforeach()
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
endfunction()

# Installs the library, builds examples/cpp against it as a user would, and compares what each
# program prints with the text file of its name.
set(folder "${BUILD}/install test")
file(REMOVE_RECURSE ${folder})

function(run)
  execute_process(COMMAND ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

run(${CMAKE_COMMAND} --install ${BUILD} --component cpp --prefix ${folder}/staging)
# Moving it shows that the package holds no path of its own.
file(RENAME ${folder}/staging ${folder}/prefix)
run(${CMAKE_COMMAND} -DINCLUDE=${folder}/prefix/include -DFOLDER=${folder}/headers
  -DCOMPILER=${COMPILER} -P ${CMAKE_CURRENT_LIST_DIR}/check_headers.cmake)

run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/../../examples/cpp -B ${folder}/build
  -DCMAKE_PREFIX_PATH=${folder}/prefix -DCMAKE_CXX_COMPILER=${COMPILER} -DCMAKE_CXX_FLAGS=${FLAGS})
run(${CMAKE_COMMAND} --build ${folder}/build)

foreach(program tensors indices)
  execute_process(COMMAND ${folder}/build/${program} OUTPUT_VARIABLE printed
    COMMAND_ERROR_IS_FATAL ANY)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${program}.txt expected)
  if(NOT printed STREQUAL expected)
    message(FATAL_ERROR "${program} printed\n${printed}\nin place of\n${expected}")
  endif()
endforeach()

# A program that names no trace writes one when the environment asks.
run(${CMAKE_COMMAND} -E env QUOREM_VIZ=${folder}/trace.html ${folder}/build/tensors)
file(READ ${folder}/trace.html page)
if(NOT page MATCHES "^<!doctype html>.*\"kernels\":\\[{[^}]*\"name\"")
  message(FATAL_ERROR "QUOREM_VIZ did not give a page with kernels")
endif()

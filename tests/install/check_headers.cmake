# Each header under INCLUDE needs only the standard library and its neighbours, and compiles with
# none of those before it.
file(GLOB_RECURSE headers RELATIVE ${INCLUDE} ${INCLUDE}/*.h)
foreach(header ${headers})
  file(STRINGS ${INCLUDE}/${header} lines REGEX "^#include")
  list(FILTER lines EXCLUDE REGEX "\"quorem/[a-z_/]+\\.h\"$")
  list(APPEND standard ${lines})
  list(FILTER lines EXCLUDE REGEX "<[a-z_]+>$")
  if(lines)
    message(FATAL_ERROR "${header} needs what users may not have: ${lines}")
  endif()
  file(WRITE ${FOLDER}/${header}.cc "#include <${header}>\n")
  list(APPEND sources ${FOLDER}/${header}.cc)
endforeach()

# Parsing the standard library again for each would take most of the time.
list(JOIN standard "\n" standard)
file(WRITE ${FOLDER}/standard.h "${standard}\n")
set(compile ${COMPILER} -std=c++20 -Wall -Wextra -Werror -I ${INCLUDE})
execute_process(COMMAND ${compile} -x c++-header ${FOLDER}/standard.h COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${compile} -fsyntax-only -include ${FOLDER}/standard.h ${sources}
  COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE ${FOLDER})

# Usage: cmake -D PAGE=folder -D OUTPUT=file.cc -P embed.cmake
# Joins the page's files into one document, as C++ strings. The modules become one script, in which
# they need no imports, so no two may declare the same name. Only main.js acts when it is loaded.

file(GLOB_RECURSE modules ${PAGE}/*.js)
list(REMOVE_ITEM modules ${PAGE}/main.js)
set(script "")
foreach(module ${modules} ${PAGE}/main.js)
  file(READ ${module} text)
  string(APPEND script "\n${text}")
endforeach()
string(REGEX REPLACE "\nimport [^;]*;" "" script "${script}")
string(REGEX REPLACE "\nexport ({};)?" "\n" script "${script}")

file(GLOB sheets ${PAGE}/styles/*.css)
set(style "")
foreach(sheet ${sheets})
  file(READ ${sheet} text)
  string(APPEND style "${text}")
endforeach()

file(READ ${PAGE}/page.html page)
string(REPLACE "@TRACE@" ")page\"sv;\nconstinit const std::string_view kPageEnd = R\"page(" page "${page}")
string(REPLACE "@STYLE@" "${style}" page "${page}")
string(REPLACE "@SCRIPT@" "${script}" page "${page}")
file(WRITE ${OUTPUT} "#include \"viz/html.h\"
using namespace std::string_view_literals;
namespace quorem::viz {
constinit const std::string_view kPageStart = R\"page(${page})page\"sv;
}
")

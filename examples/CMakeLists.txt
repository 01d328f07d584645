foreach(name IN ITEMS embed_file similar_sentences)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE shapelane::shapelane)
endforeach()

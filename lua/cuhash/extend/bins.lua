-- Pages:pages, the iterator over a page file.

---@param _ cuhash
---@param classes table<string, {methods: table}>
---@param internal cuhash.Internal
return function(_, classes, internal)
  ---@param file cuhash.Pages
  classes["cuhash.pages"].methods.pages = function(file, ...)
    internal.reject_extra_arguments("pages", ...)
    local page_number = 0
    return function(state)
      internal.reject_extra_arguments("pages", state)
      if page_number == #file then return nil end
      page_number = page_number + 1
      return (assert(file:page(page_number)))
    end
  end
end

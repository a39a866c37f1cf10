return function(cuhash)
  local groups = cuhash.unique { 4, 4, 9 }
  local fields = { label = cuhash.buffer { 2, 6, 5 }, range = cuhash.buffer { 0 / 0, 1.5, 2 } }

  return {
    merge_fields = function() return groups:merge_fields(fields).range:sum() end,
    merger = function()
      local merger <close> = cuhash.create_merger()
      return select(2, merger:append(groups, fields):append(groups, fields):finish()).range:sum()
    end,
  }
end

-- Works on k.tile as a user would, and prints what Neovim then shows. TestNeovim judges that.

---@param ... string
local function say(...)
  io.stdout:write(table.concat({ ... }, " "), "\n")
end

---@param what string
---@param holds fun(): boolean
local function await(what, holds)
  assert(vim.wait(30000, holds, 10), "waited in vain for " .. what)
end

---@param label string
---@param buffer integer
---@param severity "ERROR"|"WARN"
---@param pattern string the part of the message to print
local function show_diagnostic(label, buffer, severity, pattern)
  local wanted = { severity = vim.diagnostic.severity[severity] }
  await(label, function() return #vim.diagnostic.get(buffer, wanted) == 1 end)
  local d = vim.diagnostic.get(buffer, wanted)[1]
  local line = vim.api.nvim_buf_get_lines(buffer, d.lnum, d.lnum + 1, true)[1]
  say(label .. ":", severity, "«" .. line:sub(d.col + 1, d.end_col) .. "»", d.message:match(pattern))
end

---@param pattern string
local function go_to(pattern)
  vim.cmd("buffer k.tile")
  assert(vim.fn.search(pattern, "cw") > 0, pattern)
end

---@param from string a pattern that finds the name
---@param shown string a pattern for what to print of the text at the cursor
local function show_definition(from, shown)
  go_to(from)
  local line = vim.fn.getline(".")
  vim.lsp.buf.definition()
  await("a definition", function() return vim.fn.getline(".") ~= line end)
  say("definition:", vim.fn.expand("%:t"), vim.fn.getline("."):sub(vim.fn.col(".")):match(shown))
end

local function show_hover()
  local before = #vim.api.nvim_list_wins()
  vim.lsp.buf.hover()
  await("a hover", function() return #vim.api.nvim_list_wins() > before end)
  local window = vim.api.nvim_list_wins()[before + 1]
  local lines = vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(window), 0, -1, true)
  say("hover:", table.concat(lines, "\n"):match("let [^\n]*"))
  vim.api.nvim_win_close(window, true)
end

local function main()
  local status ---@type integer?
  local start, id = vim.lsp.start, nil
  -- This notes the exit status, and stands in for vim.lsp.start in Neovim 0.7, which lacks it.
  ---@param config table
  vim.lsp.start = function(config)
    config.on_exit = function(code) status = code end
    id = start and start(config) or id or vim.lsp.start_client(config)
    vim.lsp.buf_attach_client(0, id)
  end

  vim.cmd("edit k.tile")
  local buffer = vim.api.nvim_get_current_buf()
  show_diagnostic("opened", buffer, "ERROR", "[^\n]*")
  vim.cmd("%substitute/ + oops/; print(𝛼)/")
  show_diagnostic("typed", buffer, "WARN", "print")

  go_to([[= \zs𝛼]])
  show_hover()
  show_definition([[= \zs𝛼]], ".*")
  show_definition("silu", "%a*%(")
  show_definition("double", ".*")
  vim.cmd("substitute/double/twice/")
  show_diagnostic("import changed", buffer, "ERROR", "[^\n]*")

  go_to("silu")
  local format = vim.lsp.buf.format or vim.lsp.buf.formatting_sync
  format()
  say("formatted:", ('"%s", the last line "%s", %s,'):format(vim.fn.getline(6), vim.fn.getline("$"), vim.bo.fileformat), vim.bo.bomb and "with a mark" or "without")

  vim.lsp.get_client_by_id(id).stop()
  await("the server's end", function() return status ~= nil end)
  say("exit status:", tostring(status))
end

local ok, failure = pcall(main)
if not ok then
  io.stderr:write(tostring(failure), "\n")
end
vim.cmd(ok and "qall!" or "cquit!")

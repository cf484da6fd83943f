cases:
  listing:
    about: The agent lists the workspace.
    markers: [smoke]
    steps:
      - chat: Which files are in my workspace?
        expect:
          tool_names: {contains: list_files}
          reply: {contains: [packing.txt, route.md]}
          first_ms: {lt: 10000}

  creation:
    about: It writes the file that it is asked for.
    steps:
      - chat: Create reminder.txt with the text "water the ferns".
        expect:
          tools: {any: {includes: {name: create_file, arguments: {path: reminder.txt, text: water the ferns}}}}
          reply: {contains: reminder.txt}

  existence:
    about: It looks for a file before it says that there is none.
    steps:
      - chat: Does budget.csv exist?
        expect:
          tool_names: {contains: file_exists, not_contains: create_file}
          tools | map(attribute='arguments') | list: {any: {includes: {path: budget.csv}}}
          reply: {matches: '(?i)\b(no|not)\b|n\Wt\b'}

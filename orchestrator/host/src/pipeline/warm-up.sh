git --version
find /dev/null -newer /dev/null

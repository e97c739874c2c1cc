printf '%s\n' 'Explain @main.py' '/cost' | tiller --plain

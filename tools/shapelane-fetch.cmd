@py -3 "%~dp0shapelane-fetch" %*
